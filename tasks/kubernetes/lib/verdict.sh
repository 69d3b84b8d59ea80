# Puts what `kubernetes::certificate` has found into words: the stage, why, and what to do.

SIGNER_HINT="check that kube-controller-manager runs, with its csrsigning controller and the cluster's signing key"
KUBELET_HINT="see \`journalctl -u kubelet\` on the node"

report_state() {
  field_text node "${node-}"
  field_text stage "${stage-}"
  field_text request "$request"
  field registered "$registered"
}

# finished STAGE SENTENCE
finished() {
  stage=$1
  each_line "$unfit" warn
  succeed "$2"
}

# unfinished STAGE WHY HINT
unfinished() {
  stage=$1
  detail_text node "$node"
  detail_text certificate "$kind"
  detail_text stage "$stage"
  # shellcheck disable=SC2086
  json_words $near
  detail near_misses "$json"
  detail_text hint "$3"
  fail certificate-not-issued "The $kind certificate of $node is at the stage $stage: $2$unfit"
}

listed() { printf '%s' "${1# }" | sed 's/ /, /g'; }

answer_registration() {
  if "$registered"; then finished issued "$node has joined"; fi
  if [ "$verdict" = issued ]; then
    unfinished issued "the node has not used it to register itself" "check that the kubelet still runs; $KUBELET_HINT"
  fi
  followed=$request
}

answer() {
  case $verdict in
    issued) finished issued "the $kind certificate of $node is issued ($request)" ;;
    joined) finished issued "$node has joined, and has no client request left" ;;
    served)
      request=
      finished issued "$node serves its certificate, and has no serving request left"
      ;;
    pending)
      "$changed" || unfinished pending "$request is not approved" "run the plan again, which approves it"
      if dry_run; then finished pending "would approve $request, the $kind request of $node"; fi
      finished approved "approved $request, the $kind request of $node"
      ;;
    approved)
      [ -n "$followed" ] || finished approved "$request, the $kind request of $node, is already approved"
      unfinished approved "$request is approved, but no certificate has been issued" "$SIGNER_HINT"
      ;;
    denied)
      unfinished denied "$request was denied${about:+ ($about)}" \
        "find out who denied it; if the node should join, restart its kubelet, which sends a new request"
      ;;
    failed)
      unfinished failed "the signer refused $request${about:+ ($about)}" \
        "fix that, and restart the node's kubelet, which sends a new request"
      ;;
    *) answer_doubt ;;
  esac
}

answer_doubt() {
  case $verdict in
    taken)
      if [ -n "$request" ]; then stage=pending; else stage=no-request; fi
      unfinished "$stage" "the cluster has a live node of that name, with another boot id than this machine" \
        "give this machine a name of its own; if it replaces that node, run \`kubectl delete node $node\`"
      ;;
    rejoining)
      unfinished pending "the node has joined, so $request, which asks to join in its name, may be an impostor's" \
        "if the node is joining anew, run \`kubectl delete node $node\`; if not, \`kubectl certificate deny $request\`"
      ;;
    contested)
      unfinished pending "two accounts ask for it: $request comes from $about" \
        "deny or delete the request that is not the node's, or name the node's account in bootstrappers"
      ;;
    expired) unfinished no-request "the certificate of $request has expired, and there is no newer request" "$KUBELET_HINT" ;;
    gone) unfinished no-request "$followed is no longer there" "run the plan again, for the node's next request" ;;
    self-made)
      unfinished no-request "its kubelet serves a certificate that was not requested from the cluster" \
        "set serverTLSBootstrap in the kubelet's configuration, or give serving=false"
      ;;
    *) answer_silence ;;
  esac
}

answer_silence() {
  case $unfit in
    *" is not known to be "*)
      unfinished pending "no request fits" \
        "if that name is the node's, add it to the target's variable kubernetes_alt_names; if not, deny the request"
      ;;
    *" among bootstrappers"*)
      unfinished pending "no request fits" \
        "if nodes join with that account, give it in bootstrappers; if not, deny the request"
      ;;
    ?*) unfinished pending "no request fits" "look at it with \`kubectl describe csr\`, and deny it unless it is the node's" ;;
  esac
  silence="there is no request in that name${about:+ since $about, which is from before the node last started or fell silent}"
  if [ "$kind" = serving ] && ! "$registered"; then
    unfinished no-request "$silence, and the node has not registered itself" \
      "$KUBELET_HINT; if it has restarted, it has a new client request, so run the plan again"
  elif [ "$kind" = serving ]; then
    unfinished no-request "$silence" \
      "if the kubelets do not have serverTLSBootstrap, give serving=false; otherwise $KUBELET_HINT"
  elif [ -n "$near" ]; then
    unfinished no-request "$silence, but the cluster has heard from $(listed "$near")" \
      "if that is this machine, fix its kubelet's --hostname-override, or set the target's variable kubernetes_node_name"
  fi
  unfinished no-request "$silence${others:+; requests are pending for $(listed "$others")}" \
    "check that the kubelet runs and that its bootstrap token is valid; $KUBELET_HINT"
}
