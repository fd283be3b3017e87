apiVersion: apps/v1
kind: Deployment
metadata:
  name: sluis
spec:
  # No `replicas`, or each apply would undo the autoscaler's choice.
  selector:
    matchLabels: {app.kubernetes.io/name: sluis}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sluis}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Unmasked needs it. It also gives each pod its own user on the node, and so its own kernel quotas.
      hostUsers: false
      nodeSelector: {kubernetes.io/os: linux}
      # The preStop sleep, --drain, and time to complete the last records.
      terminationGracePeriodSeconds: 75
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: sluis}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # The runtime's default profile refuses the namespaces that evaluators are made of.
        seccompProfile: {type: Localhost, localhostProfile: sluis/pod.json}
      containers:
        - name: gateway
          # Set yours in an overlay. A bare name would be someone else's image.
          image: registry.invalid/sluis-native
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --policy=/etc/sluis/policy/policy.json
            - --listen=0.0.0.0:8750
            - --advertise=$(POD_IP):8750
            # The policy's fetch_timeout_ms and timeout_ms together.
            - --drain=60
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: SLUIS_STATE_URL
              valueFrom:
                secretKeyRef: {name: sluis-state, key: url}
          ports:
            - {name: http, containerPort: 8750}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            # The kernel gives an evaluator a /proc of its own only if the pod's is whole.
            procMount: Unmasked
          # These are the hard limits of all runs together. Keep policy.json's within them.
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "4", memory: 4Gi}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 5
          # Not /readyz: a restart doesn't bring the database back, and costs sessions their variables.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # SIGTERM closes the port at once, so the Service must have stopped sending by then.
            preStop:
              sleep: {seconds: 5}
          terminationMessagePolicy: FallbackToLogsOnError
          # Whole folders, since a subPath never sees an update.
          volumeMounts:
            - {name: policy, mountPath: /etc/sluis/policy, readOnly: true}
            - {name: secrets, mountPath: /etc/sluis/secrets, readOnly: true}
      volumes:
        - name: policy
          configMap: {name: sluis-policy}
        - name: secrets
          secret: {secretName: sluis-secrets, defaultMode: 0440}
