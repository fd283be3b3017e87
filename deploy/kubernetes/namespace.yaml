apiVersion: v1
kind: Namespace
metadata:
  name: sluis
  labels:
    sluis/seccomp: "true"
    # The pod meets `restricted` in all but procMount, which `baseline` refuses too.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: restricted
