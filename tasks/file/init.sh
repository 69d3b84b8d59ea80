#!/bin/sh
# The task `file`: brings one path to the wanted content, kind and permissions.

# It is read from stdin, where it has no size limit, and no command is to inherit it.
unset PT_content

. "${PT__installdir:?}/volley/tasks/lib/task.sh"
load file/ensure.sh

path=${PT_path-}
want_source=${PT_source-}
want_ensure=${PT_ensure-}
want_mode=${PT_mode-}
want_owner=${PT_owner-}
want_group=${PT_group-}
want_validate=${PT_validate-}
want_backup=${PT_backup?}
show_diff=${PT_show_diff-}
secret_content=${PT__secret_content-}

file_ensure
succeed "$outcome"
