# Runs the `validate` command, once, before anything is done that makes the service read its files.

load volley/locale.sh volley/scratch.sh

validate_has_run=false

validate_is_due() {
  [ -n "$want_validate" ] && ! "$validate_has_run" || return 1
  case $choose_move in start | restart | reload) ;; *) return 1 ;; esac
}

# A dry run tries the command too, unless its answer would say nothing of a real run: it would see
# files that earlier steps have not written, or lack the right to read them.
if dry_run && [ -n "${PT_validate-}" ] && [ "${PT__foreseen_paths:-[]}${PT__foreseen_packages:-[]}" = '[][]' ]; then
  service_prepare() { ! is_root || validate_if_due; }
fi

validate_if_due() {
  validate_is_due || return 0
  validate_has_run=true
  scratch_open
  (use_host_locale && within "$want_timeout" sh -c "$want_validate") >"$scratch/validator" 2>&1
  validate_status=$?
  [ "$validate_status" != 0 ] || return 0
  validate_output=$(tail -c 4096 "$scratch/validator" | tr -d '\000')
  validate_end="ended with $validate_status" validate_hint="correct the configuration, or the validate command"
  case $validate_status in
    "$TIMED_OUT") validate_end="did not end within $want_timeout s" validate_hint="see what it waits for, or raise timeout" ;;
    126 | 127) validate_hint="check that the validate command is installed, and on the PATH" ;;
  esac
  detail exit_code "$validate_status"
  detail_text output "$validate_output"
  detail_text hint "$validate_hint"
  fail validation-failed "The validate command $validate_end, so $want_name was not ${choose_move}ed.${validate_output:+$NEWLINE$validate_output}"
}
