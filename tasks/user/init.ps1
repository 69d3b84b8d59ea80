# The task `user` on Windows, which it refuses.

$message = 'The task user does not work on Windows. Leave this target out, or use a command such as New-LocalUser.'
'{"changed":false,"_error":{"kind":"volley/unsupported","msg":"' + $message + '","details":{}}}'
exit 1
