#!/bin/sh
# The task `package`: reads its parameters into a request and hands that to lib/ensure.sh for one
# package, to lib/several.sh for a list, or to lib/everything.sh for all that are installed.

. "${PT__installdir:?}/volley/tasks/lib/task.sh"
load package/ensure.sh

want_action=${PT_action-}
want_name=${PT_name-}
want_all=${PT_all:-false}
want_security=${PT_security:-false}
want_exclude=${PT_exclude-}
want_version=${PT_version-}
want_provider=${PT_provider-}
want_options=${PT_manager_options-}
want_source=${PT_source-}
want_sha256=${PT_sha256-}
want_stopped=${PT_require_stopped-}
want_free_mb=${PT_min_free_mb?}
want_lock_timeout=${PT_lock_timeout?}
allow_downgrade=${PT_allow_downgrade?}
allow_removals=${PT_allow_removals?}

# A task that is stopped during its transaction has not looked at what that changed.
# shellcheck disable=SC2317
report_abort() { if "$changed"; then field packages null; fi; }

request_check_scope
package_open
request_check_limits
case $request_scope in
  one) converge package "$want_lock_timeout" ;;
  several)
    load package/several.sh
    several_ensure
    ;;
  everything)
    load package/everything.sh
    everything_ensure
    ;;
esac
succeed "$outcome"
