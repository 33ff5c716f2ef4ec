# Run by cluster-test as the node's only task: the steps of docs/deployment.md, then failures.
set -euo pipefail
. "$ROOT/scripts/cluster/tools.sh"
. "$ROOT/scripts/cluster/control-plane.sh"
. "$ROOT/scripts/cluster/node.sh"

describe_failure() {
    kubectl get pods,jobs
    kubectl get events --field-selector type=Warning | tail
    kubectl logs --selector app.kubernetes.io/name=whyrec --prefix --tail 15
}

# An overlay with the local images, and CPU requests that fit a node of two cores.
# Arguments: the overlay, a file of training settings, and more for `kubectl apply`.
apply() {
    local folder k8s
    folder=$(mktemp -d)
    k8s=$(realpath --relative-to "$folder" "$ROOT/k8s")
    cp "$2" "$folder/train.toml"
    cat >"$folder/kustomization.yaml" <<END
resources: [$k8s/overlays/$1]
transformers: [$k8s/job-from-cronjob]
configMapGenerator: [{name: whyrec-training, behavior: replace, files: [train.toml]}]
images:
  - {name: whyrec-serving, newName: localhost/whyrec-serving, newTag: test}
  - {name: whyrec-training, newName: localhost/whyrec-training, newTag: test}
  - {name: redis, newName: localhost/redis, newTag: test}
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/resources/requests/cpu, value: 200m}
  - target: {kind: CronJob}
    patch: |
      - {op: add, path: /spec/suspend, value: true}
      - op: replace
        path: /spec/jobTemplate/spec/template/spec/containers/0/resources
        value: {requests: {cpu: 400m, memory: 1Gi}, limits: {cpu: 1, memory: 4Gi}}
END
    quietly kubectl apply --warnings-as-errors --kustomize "$folder" "${@:3}"
}

# Waits for a Job, shows the end of its leader's log, and sets $log and $version.
finish() {
    local outcome
    kubectl wait "job/$1" --for='jsonpath={.status.conditions[0].status}=True' --timeout=40m >/dev/null
    outcome=$(kubectl get "job/$1" -o 'jsonpath={.status.conditions[*].type}')
    [[ $outcome != *Fail* ]] || fail "The Job $1 failed."
    log=$(kubectl get pods --selector "job-name=$1" --field-selector status.phase=Succeeded -o name |
        xargs -n 1 kubectl logs)
    grep -E '^(valid|test|Published|Training on)|resuming' <<<"$log"
    version=$(sed -n 's/^Published model \(.*\)\.$/\1/p' <<<"$log")
    [ -n "$version" ] || fail "The Job $1 published nothing."
}

ask() { curl --silent --show-error --fail-with-body --max-time 20 -H "X-API-Key: $API_KEY" "http://$1"; }
replicas() {
    kubectl get endpointslices --selector kubernetes.io/service-name=whyrec-api \
        -o 'jsonpath={.items[*].endpoints[?(@.conditions.ready==true)].addresses[0]}'
}

both_serve() {
    local addresses address
    read -ra addresses <<<"$(replicas)"
    ((${#addresses[@]} == 2)) || return 1
    for address in "${addresses[@]}"; do
        [[ $(ask "$address:8000/recommend/1") == *"\"model\":\"$version\""* ]] || return 1
    done
}

redis_is_back() {
    kubectl wait pod/whyrec-redis-0 --for=condition=Ready --timeout=2s || return 1
    for address in $(replicas); do
        [[ $(ask "$address:8000/health/ready") == *'"ok"'* ]] || return 1
    done
}

# Runs a command while traffic.py reads and writes through the Service, and judges the result.
under_traffic() {
    local client n_before
    n_before=$(wc -l <"$WORK/acknowledged")
    rm -f "$WORK/stop"
    python3 "$ROOT/scripts/cluster/traffic.py" "$SERVICE" "$WORK/acknowledged" "$WORK/stop" &
    client=$!
    within 120 awk "END { exit NR <= $n_before }" "$WORK/acknowledged"
    "$@"
    sleep 3
    touch "$WORK/stop"
    wait "$client" || fail "Reads or feedback were lost."
}

train_again() {
    quietly kubectl create job --from=cronjob/whyrec-nightly whyrec-second
    finish whyrec-second
    within 120 both_serve
    echo "Both replicas serve $version."
}

roll() {
    local old
    old=$(kubectl get pods --selector app.kubernetes.io/component=api -o name)
    quietly kubectl rollout restart deployment/whyrec-api
    kubectl rollout status deployment/whyrec-api --timeout=10m | tail -n 1
    xargs kubectl wait --for=delete --timeout=2m <<<"$old" >/dev/null
}

replace_redis() {
    kubectl delete pod whyrec-redis-0
    within 300 redis_is_back
}

kill_redis() {
    local id
    id=$(kubectl get pod whyrec-redis-0 -o 'jsonpath={.status.containerStatuses[0].containerID}')
    ctr --namespace k8s.io task kill --signal KILL "${id#*//}"
    quietly kubectl wait pod/whyrec-redis-0 --timeout=5m \
        --for='jsonpath={.status.containerStatuses[0].restartCount}=1'
    within 300 redis_is_back
}

train_on_two_pods() {
    apply multi-node "$WORK/short.toml"
    within 900 compgen -G "$WORK/volume-whyrec/artifacts/checkpoints/*.pt"
    kubectl delete pod --selector job-name=whyrec-train,batch.kubernetes.io/job-completion-index=1
    finish whyrec-train
}

roll_back() {
    "$ROOT/k8s/run" versions use "$version"
    within 120 both_serve
}

step "Starting the node"
start_node
trap '(($? == 0)) || describe_failure >&2' EXIT
kubectl get nodes
provide_volume whyrec ReadWriteMany
provide_volume data-whyrec-redis-0 ReadWriteOnce

step "Deploying the service, and uploading $(basename "$DATA")"
API_KEY=$(openssl rand -hex 24)
export API_KEY
quietly kubectl create secret generic whyrec-keys --from-literal=api-key="$API_KEY" \
    --from-literal=admin-key="$(openssl rand -hex 24)" \
    --from-literal=redis-password="$(openssl rand -hex 24)"
apply shared-volume "$TRAIN_CONFIG" --selector 'app.kubernetes.io/component!=training'
kubectl set image --local -f "$ROOT/k8s/upload.yaml" upload=localhost/whyrec-serving:test -o yaml |
    quietly kubectl apply -f -
quietly kubectl wait --for=condition=Ready pod/whyrec-upload pod/whyrec-redis-0 --timeout=10m
quietly kubectl cp "$DATA/." whyrec-upload:/volume/data
quietly kubectl delete pod whyrec-upload

step "The Job trains in its container"
apply shared-volume "$TRAIN_CONFIG"
finish whyrec-train
first_version=$version

step "Two replicas answer"
within 300 both_serve
kubectl get pods
for address in $(replicas); do
    list=$(ask "$address:8000/recommend/1?k=1")
    item=$(python3 -c 'import json, sys; print(json.load(sys.stdin)["items"][0]["item"])' <<<"$list")
    why=$(ask "$address:8000/explain/1/$item")
    echo "$address /recommend/1?k=1: $list"
    echo "$address /explain/1/$item: $(grep -o '"text":"[^"]*"' <<<"$why" | sed -n 1p)"
    [[ $list == *'"source":"personal"'* && $list == *'"degraded":false'* && $why == *'"paths":[{'* ]] ||
        fail "A poor answer."
done
SERVICE=$(kubectl get service whyrec-api -o 'jsonpath={.spec.clusterIP}')
within 60 ask "$SERVICE/model"
touch "$WORK/acknowledged"

step "A second Job, made from the CronJob, is picked up"
under_traffic train_again

step "A rolling update"
under_traffic roll

step "The Redis pod is deleted"
under_traffic replace_redis

step "Redis is killed"
under_traffic kill_redis

step "The multi-node overlay: an Indexed Job of two pods, one of which is deleted midway"
cat >"$WORK/short.toml" <<END
models = ["kgat"]
checkpoint_seconds = 0
kgat = {epochs = 60, check_every = 5, patience = 60, temperature = 0.15}
END
quietly kubectl delete job whyrec-train --cascade=foreground
under_traffic train_on_two_pods
[[ $log == *"resuming from the checkpoint"* ]] || fail "The new pods did not resume."
kubectl get pods --selector job-name=whyrec-train
within 120 both_serve
ask "$SERVICE/model" | grep -o '"world_size":2' || fail "The served model is not from two processes."

step "A broken export is refused, and the Job does not try again"
rm "$WORK"/volume-whyrec/data/*
{ echo user,item; seq -f 'guest,%g' 50; } >"$WORK/volume-whyrec/data/interactions.csv"
quietly kubectl create job --from=cronjob/whyrec-nightly whyrec-broken
quietly kubectl wait job/whyrec-broken --for=condition=Failed --timeout=10m
kubectl logs --selector job-name=whyrec-broken --tail 20 | grep -A 9 'failed the promotion check'
[[ $(kubectl get job whyrec-broken -o 'jsonpath={.status.conditions[0].reason}') == PodFailurePolicy ]] ||
    fail "The Job was retried."
both_serve || fail "The replicas left the good model."

step "A rollback to the first version"
version=$first_version
under_traffic roll_back
