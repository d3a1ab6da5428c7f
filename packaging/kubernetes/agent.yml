# Runs the agent on every Linux node. docs/deployment.md shows how to create its ConfigMap and Secret.
apiVersion: v1
kind: Namespace
metadata:
  name: backtrail
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: backtrail-agent
  namespace: backtrail
  labels:
    app.kubernetes.io/name: backtrail-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: backtrail-agent
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # The old pod must stop first, since two agents cannot share a node's state directory.
      maxSurge: 0
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: backtrail-agent
    spec:
      # The agent must see the node's pids and network addresses.
      hostPID: true
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      # A Service named backtrail would add BACKTRAIL_* variables that look like the agent's settings.
      enableServiceLinks: false
      priorityClassName: system-node-critical
      terminationGracePeriodSeconds: 30
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: registry.example.org/backtrail-agent:0.1.0
          args: [--config, /etc/backtrail/agent.toml]
          env:
            - name: BACKTRAIL_HOST
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: BACKTRAIL_TOKEN
              valueFrom:
                secretKeyRef:
                  name: backtrail-enrol
                  key: token
                  # A node that has enrolled needs no token.
                  optional: true
          securityContext:
            # Container runtimes give capabilities only to root.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON, DAC_READ_SEARCH, SYS_PTRACE]
            seccompProfile:
              type: RuntimeDefault
            # The default AppArmor and SELinux profiles deny access to other processes' /proc/PID/exe.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
          # There is no CPU limit, since an agent that is throttled loses records.
          resources:
            requests:
              cpu: 50m
              memory: 192Mi
            limits:
              memory: 1Gi
          volumeMounts:
            - name: config
              mountPath: /etc/backtrail
              readOnly: true
            - name: state
              mountPath: /var/lib/backtrail-agent
            - name: users
              mountPath: /etc/passwd
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: backtrail-agent
        # The node's credential and its spool outlive the pod.
        - name: state
          hostPath:
            path: /var/lib/backtrail-agent
            type: DirectoryOrCreate
        - name: users
          hostPath:
            path: /etc/passwd
            type: File
