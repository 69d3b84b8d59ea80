# Compares a full version with a requested one, which may lack the epoch, the release or both.
#
# The order itself is the platform's: `version_order A B` sets $order to -1, 0 or 1.

# version_against FULL REQUEST: sets $order, leaving out of FULL what REQUEST leaves out.
version_against() {
  version_cut=$1
  case $2 in *:*) ;; *) version_cut=${version_cut#*:} ;; esac
  # A Debian version can have hyphens before the one that starts its release, so they are counted.
  version_ours=$version_cut
  version_theirs=$2
  while :; do
    case $version_ours in *-*) ;; *) break ;; esac
    case $version_theirs in *-*) ;; *) version_cut=${version_cut%-*}; break ;; esac
    version_ours=${version_ours#*-}
    version_theirs=${version_theirs#*-}
  done
  order=0
  [ "$version_cut" = "$2" ] || version_order "$version_cut" "$2"
}

# version_pick REQUEST FULL...: sets $picked to the highest version that fits, and fails if none
# does. The empty request fits all.
version_pick() {
  version_request=$1
  picked=
  shift
  for version_next; do
    if [ -n "$version_request" ]; then
      version_against "$version_next" "$version_request"
      [ "$order" = 0 ] || continue
    fi
    if [ -n "$picked" ]; then
      version_order "$version_next" "$picked"
      [ "$order" = 1 ] || continue
    fi
    picked=$version_next
  done
  [ -n "$picked" ]
}
