# The task `repository` on Windows, which it refuses.

$message = 'The task repository does not work on Windows. Leave this target out, or give the task package a source.'
'{"changed":false,"_error":{"kind":"volley/unsupported","msg":"' + $message + '","details":{}}}'
exit 1
