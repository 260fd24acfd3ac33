# Founds the system on the first node's volume. It is a step of its own, so that a lost volume can never found a second one.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-penstock-master-0}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 50Gi}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: penstock-found}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 7420, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: found
          image: penstock
          imagePullPolicy: IfNotPresent
          command: [core, init, --address, "penstock-master-0.penstock-master:7420"]
          volumeMounts: [{name: data, mountPath: /data}]
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: data-penstock-master-0}
