# The host's own locale, for what a task runs on the user's behalf: packages' scripts, init scripts
# and commands. What they make, such as a database cluster, can keep that locale for good.

LOCALE_VARIABLES='LANG LANGUAGE LC_ALL LC_CTYPE LC_COLLATE LC_MESSAGES LC_MONETARY LC_NUMERIC LC_TIME
  LC_ADDRESS LC_IDENTIFICATION LC_MEASUREMENT LC_NAME LC_PAPER LC_TELEPHONE'

# Sets host_locale to NAME=VALUE words. The system's setting comes before the login's, which an SSH
# client can have brought from the workstation.
read_host_locale() {
  for locale_file in /etc/default/locale /etc/locale.conf /etc/sysconfig/i18n; do
    host_locale=
    [ -r "$locale_file" ] || continue
    while IFS='=' read -r locale_name locale_value || [ -n "$locale_name" ]; do
      locale_value=${locale_value#[\"\']}
      locale_add "${locale_name##*[[:space:]]}" "${locale_value%%[\"\'[:space:]]*}" "$locale_name"
    done <"$locale_file"
    case $host_locale in '' | ' LANG=C' | ' LANG=POSIX') ;; *) return 0 ;; esac
  done
  host_locale=
  for locale_name in $LOCALE_VARIABLES; do
    eval "locale_value=\${$locale_name-}"
    [ "$locale_name" != LC_ALL ] || locale_value=$login_lc_all
    locale_add "$locale_name" "$locale_value"
  done
}

# locale_add NAME VALUE [LINE]: it leaves out a comment, another variable and what is no locale.
locale_add() {
  case ${3-} in *'#'*) return ;; esac
  case $2 in '' | *[!A-Za-z0-9_.@:-]*) return ;; esac
  for locale_known in $LOCALE_VARIABLES; do
    [ "$1" != "$locale_known" ] || host_locale="$host_locale $1=$2"
  done
}

# This is for a subshell that is about to run the program, since the task itself needs the C locale.
use_host_locale() {
  read_host_locale
  # shellcheck disable=SC2086
  unset $LOCALE_VARIABLES
  for locale_setting in $host_locale; do export "${locale_setting?}"; done
}
