# Sourced inside the namespaces that cluster-test makes: turns them into a Kubernetes node.

NODE_ADDRESS=10.244.0.1

# Whatever the node's programs write must stay in $WORK, or go with the namespaces.
confine_mounts() {
    local folder setting controller
    mount --make-rprivate /
    for folder in lib log; do
        mount --bind "$(mktemp -d)" "/var/$folder"
    done
    mount -t tmpfs none /run
    mount -t sysfs -o ro none /sys
    mount -t tmpfs none /sys/fs/cgroup
    for controller in $(cut -d: -f2 /proc/self/cgroup); do
        folder=/sys/fs/cgroup/${controller#name=}
        mkdir "$folder"
        mount -t cgroup -o "${controller/#name=/none,name=}" none "$folder"
    done
    # The kubelet sets these at start, and they belong to the whole machine. It gets copies.
    for folder in /proc/sys/{vm,kernel}; do
        mount --bind -o ro "$folder" "$folder"
    done
    for setting in /proc/sys/{vm/overcommit_memory,kernel/panic,kernel/panic_on_oops}; do
        cat "$setting" >"$WORK/${setting##*/}"
        mount --bind "$WORK/${setting##*/}" "$setting"
    done
    mount --make-rshared /
}

# A bridge for the pods, and no route to anywhere else.
make_network() {
    ip link add pods type bridge
    ip address add "$NODE_ADDRESS/24" dev pods
    ip link set pods up
    ip route add 10.96.0.0/24 dev pods
    mkdir "$WORK/cni"
    cat >"$WORK/cni/pods.conflist" <<END
{"name": "pods", "cniVersion": "0.4.0", "plugins": [
  {"type": "bridge", "bridge": "pods", "isDefaultGateway": true, "hairpinMode": true,
   "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
END
    cat >"$WORK/Corefile" <<END
cluster.local {
    bind $NODE_ADDRESS
    kubernetes {
        kubeconfig $KUBECONFIG test
    }
}
END
}

start_runtime() {
    cat >"$WORK/containerd.toml" <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
restrict_oom_score_adj = true
sandbox_image = "localhost/pause:test"
[plugins."io.containerd.grpc.v1.cri".cni]
conf_dir = "$WORK/cni"
bin_dir = "/usr/lib/cni"
END
    start containerd --config "$WORK/containerd.toml"
    within 60 ctr version
    quietly ctr --namespace k8s.io images import "$WORK/images.tar"
    rm "$WORK/images.tar"
}

start_node() {
    local alone=(--kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0)
    hostname node
    confine_mounts
    start_control_plane
    make_network
    start_runtime
    cat >"$WORK/kubelet.yaml" <<END
kind: KubeletConfiguration
apiVersion: kubelet.config.k8s.io/v1beta1
# Open to any caller, which only a closed namespace makes safe.
address: $NODE_ADDRESS
authorization: {mode: AlwaysAllow}
authentication: {webhook: {enabled: false}, anonymous: {enabled: true}}
clusterDomain: cluster.local
clusterDNS: [$NODE_ADDRESS]
resolvConf: ""
volumePluginDir: $WORK/plugins
oomScoreAdj: 0
failSwapOn: false
# No image could be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 200Mi}
END
    start kube-scheduler "${alone[@]}"
    start kube-controller-manager "${alone[@]}" --root-ca-file="$KEYS/apiserver.crt" \
        --service-account-private-key-file="$KEYS/accounts.key" --flex-volume-plugin-dir="$WORK/plugins"
    start kubelet --kubeconfig="$KUBECONFIG" --config="$WORK/kubelet.yaml" --node-ip="$NODE_ADDRESS"
    start kube-proxy --kubeconfig="$KUBECONFIG" --cluster-cidr=10.244.0.0/24 \
        --conntrack-max-per-core=0 --oom-score-adj=0
    start coredns -conf "$WORK/Corefile"
    within 400 kubectl wait --for=condition=Ready node/node --timeout=5s
    within 120 kubectl get serviceaccount default
}

# Stands in for a storage class. Arguments: a claim's name and its access mode.
provide_volume() {
    mkdir -p -m 777 "$WORK/volume-$1"
    quietly kubectl apply -f - <<END
apiVersion: v1
kind: PersistentVolume
metadata: {name: $1}
spec:
  claimRef: {namespace: whyrec, name: $1}
  accessModes: [$2]
  capacity: {storage: 20Gi}
  hostPath: {path: $WORK/volume-$1}
END
}
