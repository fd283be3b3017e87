# Pod Security accepts any Localhost profile, so every pod could otherwise use this one to make namespaces.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: sluis-seccomp
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods, pods/ephemeralcontainers]
  variables:
    - name: parts
      expression: >-
        [dyn(object.spec)] + dyn(object.spec.containers) + dyn(object.spec.?initContainers.orValue([]))
        + dyn(object.spec.?ephemeralContainers.orValue([]))
  validations:
    # A path has many spellings, but each names the folder.
    - expression: >-
        !variables.parts.exists(part,
        part.?securityContext.?seccompProfile.?localhostProfile.orValue('').contains('sluis'))
      message: Only pods in namespaces with the label sluis/seccomp=true may use Sluis's seccomp profile.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: sluis-seccomp
spec:
  policyName: sluis-seccomp
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: sluis/seccomp, operator: NotIn, values: ["true"]}
