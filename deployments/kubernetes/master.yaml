# A master of three nodes. docs/install.md has the first start.
apiVersion: v1
kind: Service
metadata: {name: penstock-master}
spec:
  clusterIP: None
  # The nodes must find each other before any is ready.
  publishNotReadyAddresses: true
  selector: {app: penstock-master}
  ports:
    - {name: grpc, port: 7420}
    - {name: https, port: 8420}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: penstock-master}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: penstock-master}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: penstock-master}
spec:
  serviceName: penstock-master
  replicas: 3
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: penstock-master}}
  template:
    metadata: {labels: {app: penstock-master}}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 15
      securityContext: {runAsNonRoot: true, fsGroup: 7420, fsGroupChangePolicy: OnRootMismatch}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: penstock-master}}
      containers:
        - name: core
          image: penstock
          imagePullPolicy: IfNotPresent
          # A pod with an empty volume fails until the secret has a token under its name.
          command: [sh, -c, 'PENSTOCK_JOIN=`cat "/tokens/$POD" 2>/dev/null` exec core run --advertise "$POD.penstock-master:7420"']
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: PENSTOCK_HTTP, value: "0.0.0.0:8420"}
          ports:
            - {name: grpc, containerPort: 7420}
            - {name: https, containerPort: 8420}
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
          resources: {requests: {cpu: 500m, memory: 512Mi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tokens, mountPath: /tokens, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tokens, secret: {secretName: penstock-tokens, optional: true}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 50Gi}}
