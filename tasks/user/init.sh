#!/bin/sh
# The task `user`: brings one account, its groups and its SSH keys to the wanted state.

# No command is to inherit these. `keys` may hold a private key by mistake.
want_password=${PT_password-}
want_keys=${PT_keys-}
unset PT_password PT_keys

. "${PT__installdir:?}/volley/tasks/lib/task.sh"
load user/ensure.sh

name=${PT_name?}
want_ensure=${PT_ensure?}
want_uid=${PT_uid-}
want_group=${PT_group-}
want_groups=${PT_groups-}
want_shell=${PT_shell-}
want_home=${PT_home-}
want_system=${PT_system?}
want_exclusive=${PT_exclusive?}

request_check
converge user "$ACCOUNTS_CLAIM_SECONDS"
succeed "$outcome"
