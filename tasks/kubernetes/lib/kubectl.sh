# Calls kubectl with the task's `kubeconfig` and `context`, and with a deadline. Needs $scratch.

KUBECTL_SECONDS=15
KUBEADM_CONFIG=/etc/kubernetes/admin.conf

kubectl_choose_config() {
  case ${PT_kubeconfig-} in
    /*) export KUBECONFIG="$PT_kubeconfig" ;;
    ?*) invalid kubeconfig "must be an absolute path on the control plane" ;;
    *)
      if [ -z "${KUBECONFIG-}" ] && [ ! -e "${HOME-}/.kube/config" ] && [ -e "$KUBEADM_CONFIG" ]; then
        export KUBECONFIG="$KUBEADM_CONFIG"
      fi
      ;;
  esac
}

# kube ARG...: leaves the output in $scratch/out, and after a failure its cause in $kube_error.
kube() {
  within "$KUBECTL_SECONDS" kubectl ${PT_context:+"--context=$PT_context"} "$@" >"$scratch/out" 2>"$scratch/err"
  case $? in
    0) return 0 ;;
    "$TIMED_OUT") kube_error="no answer within $KUBECTL_SECONDS s" ;;
    *) kube_error=$(tail -n 1 "$scratch/err" | cut -c 1-500) ;;
  esac
  return 1
}
