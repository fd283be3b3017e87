# Puts the pod's seccomp profile on every node. Leave it out if you have another way to do that.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sluis-nodes
resources: [installer.yaml, admission.yaml]
configMapGenerator:
  - name: sluis-seccomp
    files: [pod.json=seccomp.json]
