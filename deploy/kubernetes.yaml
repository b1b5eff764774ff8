# One xtomp broker whose queues outlast a rollout. docs/deployment.md says how to use it.
#
# The admin listener is beyond loopback here, so it needs credentials:
#
#   kubectl create secret generic xtomp --from-literal=XTOMP_ADMIN_PASSCODE="$(openssl rand -hex 16)"
#   kubectl apply -f kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: xtomp
data:
  xtomp.conf: |
    xtomp {
        server {
            # Any pod may connect. To ask for a login, add XTOMP_LOGIN and
            # XTOMP_PASSCODE to the secret, or add accounts here.
            listen 61613;
            admin_listen *:8181;
            admin_login admin;

            # Time for the Service to stop sending new clients here.
            shutdown_delay 5s;
            state_file /var/lib/xtomp/xtomp.state;

            destination { name /topic/*; history 100; }
            destination { name /queue/*; min_delivery 1; max_messages 1000000; }
        }
    }
---
apiVersion: v1
kind: Service
metadata:
  name: xtomp
spec:
  selector: { app.kubernetes.io/name: xtomp }
  ports:
    - { name: stomp, port: 61613, targetPort: stomp }
    - { name: admin, port: 8181, targetPort: admin }
---
# A StatefulSet starts the new pod only once the old one has gone, and so has
# written the state file.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: xtomp
spec:
  serviceName: xtomp
  # A second replica would be a second broker, with queues of its own. To run
  # several as one, see docs/cluster.md.
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: xtomp }
  template:
    metadata:
      labels: { app.kubernetes.io/name: xtomp }
    spec:
      # Keep this above shutdown_delay, drain_timeout and the time to write the state file, together.
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: false
      # Otherwise a Service's name would become XTOMP_* variables, which are settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: xtomp
          image: xtomp:latest # build it from deploy/Dockerfile, and push it to your registry
          imagePullPolicy: IfNotPresent
          args: [-c, /etc/xtomp/xtomp.conf]
          envFrom:
            - secretRef: { name: xtomp }
          ports:
            - { name: stomp, containerPort: 61613 }
            - { name: admin, containerPort: 8181 }
          # max_memory is 1g, or half of the memory limit if that is less.
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 2Gi }
          # Nothing answers while the state file loads.
          startupProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 6
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/xtomp, readOnly: true }
            - { name: state, mountPath: /var/lib/xtomp }
      volumes:
        - name: config
          configMap: { name: xtomp }
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        # Twice max_memory: the file that was last loaded is kept beside the new one.
        resources:
          requests: { storage: 2Gi }
