# shellcheck shell=sh disable=SC2154
# Runs the container _v_name by calling `_v_docker_run`, and removes it afterwards if _v_remove is
# set. The arguments are the paths that it mounts.
# Only subshells close descriptor 7, the record: by it a collector tells that this shell is alive.

command -v docker >/dev/null || _v_fault NO_DOCKER
(docker version) </dev/null >/dev/null 7>&- || _v_fault NO_DAEMON
# The daemon would make a missing folder itself, and give it to root.
for _v_path do
  [ -e "$_v_path" ] || mkdir -p "$_v_path" || _v_fault VOLUME_ERROR
done

_v_outlast
_v_mark_both begin
(_v_docker_run) 7>&-
_v_code=$?

# `docker run` also ends when it is killed or loses its daemon, while the container goes on. So its
# exit code counts only if the daemon agrees, which is why `--rm` is not left to the daemon.
_v_state=$(docker container inspect --format '{{.State.Status}} {{.State.ExitCode}}' "$_v_name" </dev/null 2>/dev/null 7>&-)
case $_v_state in
  "exited $_v_code" | "stopped $_v_code" | created\ *)
    [ -z "$_v_remove" ] || (docker rm --volumes "$_v_name") </dev/null >/dev/null 7>&-
    ;;
  '')
    # A container that could not be made, as for want of its image, has not run.
    _v_listed=$(docker ps --all --quiet --filter "name=$_v_name" </dev/null 2>/dev/null 7>&-) ||
      _v_fault CONTAINER_LOST
    [ -z "$_v_listed" ] || _v_fault CONTAINER_LOST
    ;;
  *) _v_fault CONTAINER_LOST ;;
esac
_v_end "$_v_code"
