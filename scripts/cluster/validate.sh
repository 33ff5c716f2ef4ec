# Run by check-deploy in namespaces of its own: a real API server judges every overlay.
set -euo pipefail
. "$ROOT/scripts/cluster/tools.sh"
. "$ROOT/scripts/cluster/control-plane.sh"

judge() { kubectl apply --dry-run=server --warnings-as-errors -f -; }

# Arguments: a sed edit that spoils the base, and what the refusal must say.
refuses() {
    local spoiled answer
    spoiled=$(kubectl kustomize "$ROOT/k8s/base" | sed "$1")
    ! answer=$(judge <<<"$spoiled" 2>&1) || fail "The server accepted the fault $1"
    grep -q "$2" <<<"$answer" || fail "The fault $1 was refused for another reason: $answer"
    echo "refused, as it should be: $2"
}

start_control_plane
quietly kubectl create serviceaccount default
for folder in "$ROOT"/k8s/base "$ROOT"/k8s/overlays/*; do
    accepted=$(kubectl kustomize "$folder" | judge | wc -l)
    echo "accepted ${folder#"$ROOT"/}: $accepted objects"
done
judge <"$ROOT/k8s/upload.yaml"
refuses 's/runAsNonRoot: true/runAsNonRoot: false/' 'violate PodSecurity "restricted'
refuses 's/readinessProbe:/readynessProbe:/' 'unknown field'
refuses 's/memory: 512Mi/memory: 3Gi/' 'must be less than or equal to memory limit'
