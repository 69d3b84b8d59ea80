# The task `group` on Windows, which it refuses.

$message = 'The task group does not work on Windows. Leave this target out, or use a command such as New-LocalGroup.'
'{"changed":false,"_error":{"kind":"volley/unsupported","msg":"' + $message + '","details":{}}}'
exit 1
