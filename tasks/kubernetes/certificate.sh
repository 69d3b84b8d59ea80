#!/bin/sh
# The task `kubernetes::certificate`: takes one look at a node's requests, and approves the one that
# fits. It never waits, as other nodes want their turn on this machine.
# shellcheck disable=SC2317

. "${PT__installdir:?}/volley/tasks/lib/task.sh"
load volley/parameters.sh volley/deadline.sh volley/scratch.sh kubernetes/kubectl.sh kubernetes/verdict.sh

expect_word() {
  case $2 in '' | *[!A-Za-z0-9_.:@/-]*) invalid "$1" "holds '$2', which is not a name or an address" ;; esac
}

read_parameters() {
  node=${PT_node-} kind=${PT_kind-} followed=${PT_request-}
  require_registered=${PT_require_registered?}
  expect_word node "$node"
  case $kind in client | serving) ;; *) invalid kind "must be client or serving" ;; esac
  read_list alt_names "${PT_alt_names-}" expect_word
  alt_names=$list
  read_list bootstrappers "${PT_bootstrappers?}" expect_word
  bootstrappers=$list
}

# kubectl_failed WHAT
kubectl_failed() {
  detail_text hint "check the API server and kubectl's rights; the task kubernetes::check_cluster tells which is amiss"
  fail kubectl-failed "Could not $1 for $node: $kube_error"
}

look() {
  kube get certificatesigningrequests,nodes --output "go-template-file=$PT__installdir/kubernetes/tasks/lib/listing.tmpl" ||
    kubectl_failed "list the requests"
  NODE=$node KIND=$kind REQUEST=$followed ALT_NAMES=$alt_names BOOTSTRAPPERS=$bootstrappers \
    BOOT_ID=${PT_boot_id:-unknown} BOOTED=${PT_booted-} \
    awk -f "$PT__installdir/kubernetes/tasks/lib/request.awk" -f "$PT__installdir/kubernetes/tasks/lib/names.awk" \
    -f "$PT__installdir/kubernetes/tasks/lib/fit.awk" -f "$PT__installdir/kubernetes/tasks/lib/choose.awk" \
    "$scratch/out" >"$scratch/findings" 2>"$scratch/err" ||
    fail kubectl-failed "awk could not read the requests, so none was approved: $(head -n 1 "$scratch/err")"
  while read -r key text; do
    case $key in
      verdict) verdict=$text ;;
      request) request=$text ;;
      uid) uid=$text ;;
      certificate) certificate=$text ;;
      about) about=$text ;;
      kubelet) kubelet=$text ;;
      registered) registered=$text ;;
      near) near="$near $text" ;;
      other) others="$others $text" ;;
      unfit) unfit="$unfit$NEWLINE$text" ;;
    esac
  done <"$scratch/findings"
}

# `kubectl certificate approve` goes by name alone. This approves the very object that was judged,
# and the server refuses it if anyone has decided on that meanwhile.
approve() {
  path=/apis/certificates.k8s.io/v1/certificatesigningrequests/$request
  kube get --raw "$path" || kubectl_failed "read $request"
  object=$(cat "$scratch/out")
  case ${object#*\"uid\":} in
    \""$uid"\"*',"status":{}}') ;;
    *) unfinished pending "$request changed while it was being judged" "run this again" ;;
  esac
  printf '%s{"conditions":[{"type":"Approved","status":"True","reason":"VolleyApprove","message":"%s"}]}}' \
    "${object%'{}}'}" "It fits the node $node." >"$scratch/approval.json"
  kube replace --raw "$path/approval" --filename "$scratch/approval.json" || kubectl_failed "approve $request"
}

is_current() { openssl x509 -noout -checkend 0 -in "$1" >/dev/null 2>&1; }

check_issued() {
  printf '%s\n' "$certificate" | openssl base64 -d -A >"$scratch/issued.pem"
  is_current "$scratch/issued.pem" || verdict=expired
}

# Kubernetes removes a request an hour after it is issued. What the kubelet serves still tells.
ask_kubelet() {
  within 2 openssl s_client -connect "$kubelet" >"$scratch/served.pem" 2>/dev/null
  case $(openssl x509 -noout -subject -nameopt RFC2253 -in "$scratch/served.pem" 2>/dev/null), in
    ,) ;;
    *[=,\ ]"CN=system:node:$node,"*) if is_current "$scratch/served.pem"; then verdict=served; fi ;;
    *) [ "$verdict" != none ] || verdict=self-made ;;
  esac
}

verdict='' request='' uid='' certificate='' about='' kubelet='' registered=false near='' others='' unfit=''
read_parameters
for tool in kubectl openssl; do
  have "$tool" || fail kubectl-failed "$tool is not on the PATH; install it, or run this on another machine"
done
kubectl_choose_config
scratch_open

look
if "$require_registered"; then answer_registration; fi
if [ "$verdict" = issued ]; then check_issued; fi
case $kind:$verdict:$kubelet in
  serving:none:?* | serving:denied:?* | serving:failed:?*) [ -n "$followed" ] || ask_kubelet ;;
esac
if [ "$verdict" = pending ] && [ -z "$followed" ]; then
  dry_run || approve
  changed=true
fi
answer
