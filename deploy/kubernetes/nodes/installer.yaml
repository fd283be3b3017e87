# A namespace apart, since whoever can change what is in it decides the profile.
apiVersion: v1
kind: Namespace
metadata:
  name: sluis-nodes
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: sluis-seccomp
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: sluis-seccomp}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sluis-seccomp}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      # `sleep` ignores SIGTERM as pid 1.
      terminationGracePeriodSeconds: 1
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: install
          image: registry.invalid/sluis-native
          imagePullPolicy: IfNotPresent
          # Renamed into place, so that no pod starts on half a profile.
          command: [sh, -ec, install --mode=644 /profile/pod.json /node/new; mv /node/new /node/pod.json]
          # Root owns the folder, and so needs no capability to write in it.
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 1m, memory: 32Mi}
            limits: {memory: 32Mi}
          volumeMounts:
            - {name: profile, mountPath: /profile, readOnly: true}
            - {name: node, mountPath: /node}
      # A DaemonSet's pod has to stay. What stays has nothing of the node's.
      containers:
        - name: wait
          image: registry.invalid/sluis-native
          imagePullPolicy: IfNotPresent
          command: [sleep, infinity]
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 1m, memory: 32Mi}
            limits: {memory: 32Mi}
      volumes:
        - name: profile
          configMap: {name: sluis-seccomp}
        - name: node
          hostPath: {path: /var/lib/kubelet/seccomp/sluis, type: DirectoryOrCreate}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: no-traffic
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
