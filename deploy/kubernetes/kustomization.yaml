# Sluis as replicas behind one Service. Apply nodes/ first. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sluis
resources:
  - namespace.yaml
  - deployment.yaml
  - service.yaml
  - autoscaler.yaml
  - disruption-budget.yaml
  - network-policy.yaml
# The name gets a hash of the content, so a new policy replaces the pods one by one.
configMapGenerator:
  - name: sluis-policy
    files: [policy.json]
