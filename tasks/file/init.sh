#!/bin/sh
# The task `file`: brings one path to the wanted content, kind and permissions.

. "${PT__installdir:?}/volley/tasks/lib/task.sh"
load file/ensure.sh

path=${PT_path-}
# The content itself is on stdin, where it has no size limit.
wanted_sha256=${PT__content_sha256-}
want_source=${PT_source-}
want_ensure=${PT_ensure-}
want_mode=${PT_mode-}
want_owner=${PT_owner-}
want_group=${PT_group-}
want_validate=${PT_validate-}
want_backup=${PT_backup?}
show_diff=${PT_show_diff-}
secret_content=${PT__secret_content-}
source_sha256=${PT_sha256-}
link_to=${PT_to-}
edit_has_line=${PT_line+true} edit_has_block=${PT_block+true}
edit_text=${PT_line-}${PT_block-}
edit_match=${PT_match-}
edit_marker=${PT_marker-}
edit_after=${PT_after-}
edit_before=${PT_before-}
edit_creates=${PT_create-}
# These may hold secrets too.
unset PT_line PT_block PT_match PT_source PT__content_sha256

file_ensure
succeed "$outcome"
