# Returns, for each field of the results and each of its values, the names of the targets that gave
# that value. A value is turned into text as Ruby would.
function aggregate::targets(ResultSet $results) {
  $answers = $results.results.map |$result| {
    $result.value.map |$field, $value| {
      { 'field' => $field, 'text' => sprintf('%s', $value), 'target' => $result.target.name }
    }
  }
  $fields = $answers.flatten.group_by |$answer| { $answer['field'] }.map |$field, $of_field| {
    $values = $of_field.group_by |$answer| { $answer['text'] }.map |$text, $alike| {
      [$text, $alike.map |$answer| { $answer['target'] }]
    }
    [$field, Hash($values)]
  }
  Hash($fields)
}
