# Sourced inside a network namespace of its own: etcd and a real Kubernetes API server on loopback.

# Runs a program in the background, with its log in $WORK/logs.
start() { "$@" >"$WORK/logs/$1.log" 2>&1 & }

# Repeats a command until it succeeds, for at most the given seconds.
within() {
    local deadline=$((SECONDS + $1))
    until "${@:2}" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || fail "Still failing after $1 s: ${*:2}"
        sleep 1
    done
}

start_control_plane() {
    local token
    [ "$(ip -o link show up | grep -cv ': lo:')" = 0 ] || fail "This network namespace is not closed."
    ip link set lo up
    KEYS=$WORK/keys
    mkdir -m 700 "$KEYS"
    token=$(openssl rand -hex 24)
    echo "$token,tester,tester,system:masters" >"$KEYS/tokens.csv"
    quietly openssl ecparam -name prime256v1 -genkey -noout -out "$KEYS/accounts.key"
    start etcd --data-dir "$WORK/etcd"
    start kube-apiserver --etcd-servers=http://127.0.0.1:2379 \
        --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none \
        --cert-dir="$KEYS" --token-auth-file="$KEYS/tokens.csv" --authorization-mode=RBAC \
        --service-account-issuer=whyrec-test --service-account-key-file="$KEYS/accounts.key" \
        --service-account-signing-key-file="$KEYS/accounts.key" \
        --service-cluster-ip-range=10.96.0.0/24 --kubelet-preferred-address-types=InternalIP
    cat >"$KUBECONFIG" <<END
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test, namespace: whyrec}}]
clusters:
  - name: test
    cluster: {server: "https://127.0.0.1:6443", certificate-authority: $KEYS/apiserver.crt}
users: [{name: test, user: {token: "$token"}}]
END
    within 180 kubectl get --raw /readyz
    quietly kubectl create namespace whyrec
    # `enforce` judges only pods. `warn` also judges a Deployment's or a Job's template.
    quietly kubectl label namespace whyrec pod-security.kubernetes.io/{enforce,warn}=restricted
}
