#!/bin/sh
# The task `service`: reads its parameters into a request and hands that to lib/ensure.sh.

. "${PT__installdir:?}/volley/tasks/lib/task.sh"
load service/ensure.sh

want_name=${PT_name?}
want_action=${PT_action-}
want_state=${PT_ensure-}
want_enabled=${PT_enable-}
want_watch=${PT_watch-}
want_on_change=${PT_on_change-}
want_validate=${PT_validate-}
want_refresh=${PT_refresh?}
want_timeout=${PT_timeout?}

[ "${PT_force?}" = false ] || warn "The parameter force has no effect on Linux, where the manager decides what else must stop."

service_ensure
succeed "$outcome"
