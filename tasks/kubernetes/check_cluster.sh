#!/bin/sh
# The task `kubernetes::check_cluster`: whether this machine can approve nodes' requests.
# shellcheck disable=SC2317

. "${PT__installdir:?}/volley/tasks/lib/task.sh"
load volley/parameters.sh volley/scratch.sh volley/checks.sh kubernetes/kubectl.sh

check_tool() {
  if have "$1"; then
    check_passed tool "$1 is installed"
  else
    check_failed tool "$1 is not on the PATH of $account; install it, or name another control_plane"
  fi
}

# Sets $server to HOST:PORT.
check_config() {
  if [ -n "${PT_kubeconfig-}" ] || [ "${KUBECONFIG-}" = "$KUBEADM_CONFIG" ] && [ ! -r "$KUBECONFIG" ]; then
    check_failed kubeconfig "$account cannot read $KUBECONFIG; give another kubeconfig, or add --run-as root"
    return 1
  elif ! kube config view --minify --output 'jsonpath={.clusters[0].cluster.server}'; then
    check_failed kubeconfig "kubectl knows no cluster for $account ($kube_error); give kubeconfig or context"
    return 1
  fi
  server=$(sed 's|^[a-z]*://||; s|/.*||; s|.*@||' "$scratch/out")
  case ${server##*\]} in *:*) ;; *) server=$server:443 ;; esac
  check_passed kubeconfig "the API server is $server"
}

# review VERB GROUP RESOURCE [SUBRESOURCE [NAME]]
review() {
  printf '{"apiVersion":"authorization.k8s.io/v1","kind":"SelfSubjectAccessReview","spec":{"resourceAttributes":'
  printf '{"verb":"%s","group":"%s","resource":"%s","subresource":"%s","name":"%s"}}}\n' "$1" "$2" "$3" "${4-}" "${5-}"
}

# check_right RIGHT [WIDER]: one of the two must be among the answers.
check_right() {
  if grep -qxF -e "true $1" -e "true ${2-$1}" "$scratch/out"; then
    check_passed permission "kubectl may $1"
  else
    check_failed permission "kubectl's user may not $1; grant that, or give another kubeconfig"
  fi
}

check_rights() {
  signers=kubernetes.io/kube-apiserver-client-kubelet
  if "$serving"; then signers="$signers kubernetes.io/kubelet-serving"; fi
  {
    review list '' nodes
    review list certificates.k8s.io certificatesigningrequests
    review get certificates.k8s.io certificatesigningrequests
    review update certificates.k8s.io certificatesigningrequests approval
    for signer in $signers 'kubernetes.io/*'; do review approve certificates.k8s.io signers '' "$signer"; done
  } >"$scratch/reviews.json"
  # The server answers a review and stores nothing, so a dry run may ask too.
  if ! kube create --validate=false --filename "$scratch/reviews.json" --output 'go-template={{.status.allowed}}
      {{- with .spec.resourceAttributes}} {{.verb}} {{.resource}}
      {{- with .subresource}}/{{.}}{{end}}{{with .name}} {{.}}{{end}}{{end}}{{"\n"}}'; then
    check_failed api "kubectl cannot use $server ($kube_error); check the API server, and the kubeconfig's credentials"
    return
  fi
  check_passed api "$server answers"
  check_right 'list nodes'
  check_right 'list certificatesigningrequests'
  check_right 'get certificatesigningrequests'
  check_right 'update certificatesigningrequests/approval'
  for signer in $signers; do check_right "approve signers $signer" 'approve signers kubernetes.io/*'; done
}

serving=${PT_serving?}
account="$(id -un 2>/dev/null || id -u) on $(uname -n)"
server=
kubectl_choose_config
scratch_open

checks_reset
check_tool kubectl
check_tool openssl
if have kubectl && check_config; then check_rights; fi
field checks "[${checks_json#,}]"
checks_enforce

case $server in
  localhost:* | 127.* | '[::1]:'* | 0.0.0.0:*) field api_server null ;;
  *) field_text api_server "$server" ;;
esac
succeed "requests can be approved at $server"
