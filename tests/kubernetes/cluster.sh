# shellcheck shell=bash
# A control plane on loopback, and node.py to run its pods. All is removed when the test ends.
source tests/support/checks.sh
source tests/support/images.sh

command -v micromamba >/dev/null || skip "micromamba, which fetches Kubernetes and Helm, is not installed"
need_docker
scripts/packages containers test

tools=$PWD/build/kubernetes-1.34
old_helm=$PWD/build/helm-3
export TEST_WORK TEST_TOKEN TEST_API TEST_NETWORK=drainq-test-$$
TEST_WORK=$(mktemp -d)
TEST_TOKEN=$(openssl rand -hex 16)
export KUBECONFIG=$TEST_WORK/kubeconfig KUBECACHEDIR=$TEST_WORK/cache
export HELM_CACHE_HOME=$TEST_WORK/helm HELM_CONFIG_HOME=$TEST_WORK/helm HELM_DATA_HOME=$TEST_WORK/helm
# These would outrank the file, and could name a real cluster.
unset "${!HELM_KUBE@}" HELM_NAMESPACE HELM_DRIVER
PATH=$tools/bin:$PATH
servers=()

# It fails while a request of node.py's is still under way.
remove_containers() {
  docker ps --all --quiet --filter "label=$TEST_NETWORK" | xargs -r docker rm --force &>/dev/null
}

tear_down() {
  local status=$?
  if ((status != 0)); then
    command kubectl get pods,jobs,hpa --all-namespaces --request-timeout 5s || true
    tail -n 15 "$TEST_WORK"/*.log || true
    docker ps --all --filter "label=$TEST_NETWORK" --filter label=pod --format '{{.ID}} {{.Label "pod"}} {{.Status}}' |
      while read -r id rest; do echo "--- $rest" && docker logs --tail 8 "$id"; done
  fi >&2
  kill -KILL -- "${servers[@]}" 2>/dev/null || true
  wait 2>/dev/null
  await remove_containers
  docker network rm "$TEST_NETWORK" &>/dev/null || true
  docker image ls --format '{{.Repository}}:{{.Tag}}' "$TEST_NETWORK/*" | xargs -r docker image rm >/dev/null
  as_root rm -rf "$TEST_WORK"
}
trap tear_down EXIT

# serve NAME COMMAND...
serve() {
  "${@:2}" >"$TEST_WORK/$1.log" 2>&1 </dev/null &
  servers+=($!)
  disown
}

# Above the ports of the system tests, and below those that the kernel hands out to connections.
free_port() {
  local port
  until port=$((28000 + RANDOM % 4000)) && ! grep -qs "$(printf ':%04X ' "$port")" /proc/net/tcp{,6}; do :; done
  echo "$port"
}

fetch_tools() {
  [[ -x $tools/bin/helm ]] || quietly micromamba create --yes --prefix "$tools" --channel conda-forge \
    kubernetes-server=1.34 kubernetes-client=1.34 kubernetes-helm=4.2 etcd=3.4
  [[ -x $old_helm/bin/helm ]] ||
    quietly micromamba create --yes --prefix "$old_helm" --channel conda-forge kubernetes-helm=3.19
}

# Docker picks the subnet. Pods get its first 256 addresses, and Services the next.
make_network() {
  local subnet a b c
  quietly docker network create --internal "$TEST_NETWORK"
  subnet=$(docker network inspect --format '{{(index .IPAM.Config 0).Subnet}}' "$TEST_NETWORK")
  IFS=. read -r a b c _ <<<"$subnet"
  quietly docker network rm "$TEST_NETWORK"
  quietly docker network create --internal --subnet "$subnet" --ip-range "$a.$b.$c.0/24" "$TEST_NETWORK"
  service_range=$a.$b.$((c + 1)).0/24
}

http() { curl --silent --noproxy '*' --max-time 30 "$@"; }

start_cluster() {
  local etcd port certificate=$TEST_WORK/certificates/apiserver.crt key=$TEST_WORK/accounts.key
  fetch_tools
  make_network
  etcd=http://127.0.0.1:$(free_port)
  port=$(free_port)
  TEST_API=https://127.0.0.1:$port
  serve etcd etcd --data-dir "$TEST_WORK/etcd" --listen-client-urls "$etcd" \
    --advertise-client-urls "$etcd" --listen-peer-urls http://127.0.0.1:0
  quietly openssl genrsa -out "$key"
  echo "$TEST_TOKEN,test,test,system:masters" >"$TEST_WORK/tokens"
  serve apiserver kube-apiserver --etcd-servers "$etcd" --cert-dir "${certificate%/*}" \
    --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "$port" \
    --endpoint-reconciler-type none --service-cluster-ip-range "$service_range" \
    --token-auth-file "$TEST_WORK/tokens" --authorization-mode RBAC \
    --service-account-issuer test --service-account-key-file "$key" --service-account-signing-key-file "$key"
  await http --fail --output /dev/null --cacert "$certificate" "$TEST_API/readyz"

  quietly kubectl config set-cluster test --server "$TEST_API" --certificate-authority "$certificate"
  quietly kubectl config set-credentials test --token "$TEST_TOKEN"
  quietly kubectl config set-context test --cluster test --user test
  quietly kubectl config use-context test
  serve controllers kube-controller-manager --kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false \
    --horizontal-pod-autoscaler-sync-period 1s \
    --controllers deployment,replicaset,statefulset,job,disruption,horizontalpodautoscaling,garbagecollector,serviceaccount
  # Volumes belong to root, as on a real node.
  as_root env TEST_WORK="$TEST_WORK" TEST_API="$TEST_API" TEST_TOKEN="$TEST_TOKEN" TEST_NETWORK="$TEST_NETWORK" \
    /usr/bin/python3 -B tests/kubernetes/node.py >"$TEST_WORK/node.log" 2>&1 &
  define PodMonitor monitoring.coreos.com v1
  define ScaledObject keda.sh v1alpha1
}

# define KIND GROUP VERSION: the API server then stores such objects, with no check of their fields.
define() {
  quietly kubectl create --filename - <<END
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: ${1,,}s.$2}
spec:
  group: $2
  scope: Namespaced
  names: {kind: $1, plural: ${1,,}s}
  versions:
    - name: $3
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
END
}

# Makes a namespace under the restricted Pod Security level, and the one that commands use.
enter_namespace() {
  namespace=$1
  KUBECONFIG=$TEST_WORK/$1.kubeconfig
  cp "$TEST_WORK/kubeconfig" "$KUBECONFIG"
  quietly kubectl create namespace "$1"
  quietly kubectl label namespace "$1" pod-security.kubernetes.io/{enforce,warn}=restricted
  quietly kubectl config set-context test --namespace "$1"
  await kubectl get serviceaccount default &>/dev/null
}

# container POD NAME: the id of the latest such container, which may have ended.
container() {
  docker ps --latest --quiet --filter "label=$TEST_NETWORK" --filter "label=pod=$namespace/$1" --filter "label=container=$2"
}

# node.py has no streams, so `kubectl exec [-i] POD -c NAME -- COMMAND...` goes straight to Docker.
kubectl() {
  local options=()
  [[ $1 == exec ]] || { command kubectl "$@"; return; }
  shift
  if [[ $1 == -i ]]; then options=(-i) && shift; fi
  docker exec "${options[@]}" "$(container "$1" "$3")" "${@:5}"
}
