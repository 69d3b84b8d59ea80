# shellcheck disable=SC2086
# Asks apt which upgrades are pending. everything.sh describes the functions.
#
# apt has no advisories. A security fix is a version in a security suite, and such a suite speaks for
# the other suites of its origin.

SECURITY_METADATA='is a security suite, such as bookworm-security'
APT_SECURITY_RELEASE='^ +release (.*,)?([an]=[^,]*-security|l=Debian-Security)(,|$)'

provider_list_upgrades() {
  listed_names=
  provider_list || return 1
  cp "$scratch/output" "$scratch/indexes"
  grep -q ' Packages$' "$scratch/indexes" ||
    fail repository-failed "apt has no repository with packages, so it is unknown which upgrades are pending. Add one."
  if grep -qE "$APT_SECURITY_RELEASE" "$scratch/indexes"; then has_security_metadata=true; fi
  listed_names=$(cut -d ' ' -f 1 "$scratch/installed")
  provider_list || return 1
  apt_read_upgrades "$scratch/indexes" "$scratch/output" >"$scratch/upgrades"
}

# apt_read_upgrades INDEXES POLICIES. A policy lists versions from the highest down, each with its
# priority and then its indexes with theirs. Beside apt's candidate, a higher version counts only if a
# pin on that very package is in its way, so that backports and later releases do not.
apt_read_upgrades() {
  awk -v security_release="$APT_SECURITY_RELEASE" '
    function index_name(text) { text = $0; sub(/^ *-?[0-9]+ +/, "", text); return text }
    function end_version() {
      if (version != "" && priority != best) is_pinned = 1
      if (version != "" && is_higher && highest == "" && best > 100) highest = version
      version = ""
    }
    function end_package(newest) {
      end_version()
      newest = is_pinned && highest != "" ? highest : (candidate in higher) ? candidate : ""
      if (fix != "") print package, fix, "security"
      if (newest != "" && newest != fix) print package, newest, (newest in is_covered) ? "other" : "unclassified"
      split("", higher); split("", is_covered)
      fix = highest = ""; is_pinned = 0
    }
    FILENAME == ARGV[1] {
      if (/^ *-?[0-9]+ /) name = index_name()
      if ($1 == "release" && match($0, /[ ,]o=[^,]+/)) origin[name] = substr($0, RSTART + 3, RLENGTH - 3)
      if ($0 ~ security_release) { is_security[name]; if (name in origin) has_security[origin[name]] }
      next
    }
    /^[^ ]+:$/ { end_package(); package = substr($0, 1, length($0) - 1); is_higher = 1; next }
    $1 == "Candidate:" { candidate = $2 ""; next }
    /^ (\*\*\*|   ) [^ ]+ -?[0-9]+/ {
      end_version()
      if ($1 == "***") is_higher = 0
      version = ($1 == "***" ? $2 : $1) ""; priority = ($1 == "***" ? $3 : $2) + 0; best = -32768
      if (is_higher) higher[version]
      next
    }
    version != "" && /^ +-?[0-9]+ / {
      name = index_name()
      if ($1 + 0 > best) best = $1 + 0
      if (is_higher && fix == "" && (name in is_security)) fix = version
      if ((name in origin) && (origin[name] in has_security)) is_covered[version]
    }
    END { end_package() }' "$@"
}

# apt has no option for this, so the moves get a copy of its preferences that starts with our pin.
# Of the pins that match a version, the first counts.
provider_exclude() {
  apt_preferences=$(apt-config $options_always shell file Dir::Etc::Preferences/f 2>/dev/null)
  apt_preferences=${apt_preferences#*\'}
  apt_preferences=${apt_preferences%\'}
  {
    echo Package: "$@" $excluded_patterns
    printf '%s\n' 'Pin: version *' 'Pin-Priority: -1' ''
    [ ! -f "$apt_preferences" ] || cat "$apt_preferences"
  } >"$scratch/preferences" || fail tmpdir-failed "Could not write to $scratch_root. Make room there, or set TMPDIR."
  apt_exclusion="-o Dir::Etc::Preferences=$scratch/preferences"
}
