# This bounds the gateway. Evaluators have no network with or without it.
# Policies add up, so allow a database or a source outside the cluster in one of your own.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sluis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: sluis}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {sluis/caller: "true"}
        # A replica passes a session's run on to the one that holds its variables.
        - podSelector:
            matchLabels: {app.kubernetes.io/name: sluis}
      ports:
        - {protocol: TCP, port: 8750}
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: sluis}
      ports:
        - {protocol: TCP, port: 8750}
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchLabels: {k8s-app: kube-dns}
      ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
    # The state's database, and sources.
    - to:
        - namespaceSelector:
            matchLabels: {sluis/upstream: "true"}
