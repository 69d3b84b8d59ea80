# shellcheck shell=sh
# Copies the input to a file. A server may take hours to notice a dead link, so after 90 s in which
# the file has not grown this gives up, and the payload cleans up after itself.

_v_receive() {
  { cat <&3 >"$1" & } 3<&0
  _v_cat=$!
  (
    _v_idle=0 _v_before=
    while sleep 3 && kill -0 $_v_cat && _v_now=$(ls -ln "$1"); do
      [ "$_v_now" = "$_v_before" ] || _v_idle=0 _v_before=$_v_now
      [ $((_v_idle += 3)) -le 90 ] || kill $_v_cat
    done
  ) >/dev/null 2>&1 &
  wait $_v_cat || case $? in
    143) _v_fault STALL_ERROR ;;
    *) _v_fault WRITE_ERROR ;;
  esac
}
