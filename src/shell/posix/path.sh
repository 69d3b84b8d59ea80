# shellcheck shell=sh disable=SC2154
# Expands a leading ~ in _v_path, and keeps a relative path from being taken for an option.

case $_v_path in
  '~' | '~'/*) _v_path=$HOME${_v_path#?} ;;
  /*) ;;
  *) _v_path=./$_v_path ;;
esac
