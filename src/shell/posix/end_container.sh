# shellcheck shell=sh disable=SC2154
# Ends the container _v_name, and removes it if _v_remove is set. Exits 0 only once it has ended.
# Its client has been ended already, after passing SIGTERM on to it.

exec </dev/null
docker kill "$_v_name" >/dev/null 2>&1
_v_state=$(docker ps --all --filter "name=$_v_name" --format '{{.State}}') || _v_end 1
case $_v_state in
  '') ;;
  exited) [ -z "$_v_remove" ] || docker rm --volumes "$_v_name" >/dev/null ;;
  # The daemon may be about to start one that has only been created.
  *) docker rm --force --volumes "$_v_name" >/dev/null || _v_end 1 ;;
esac
