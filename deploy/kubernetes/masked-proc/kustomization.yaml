# For clusters with no user namespaces for pods, or that enforce `restricted`. Evaluators then have an empty
# /proc, and sessions keep their files but not their variables. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: sluis}
    patch: |
      - {op: remove, path: /spec/template/spec/hostUsers}
      - {op: remove, path: /spec/template/spec/containers/0/securityContext/procMount}
  - target: {kind: Namespace}
    patch: |
      - {op: replace, path: /metadata/labels/pod-security.kubernetes.io~1enforce, value: restricted}
