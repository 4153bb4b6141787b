# Stand-ins for other projects' CRDs, with the fields that reroll reads or writes under their
# upstream names and types. The API server drops any other field, as it would with the real ones.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: rollouts.argoproj.io}
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: Rollout, plural: rollouts}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                replicas: {type: integer}
                paused: {type: boolean}
                restartAt: {type: string, format: date-time}
                selector: {type: object, x-kubernetes-preserve-unknown-fields: true}
                template: {type: object, x-kubernetes-preserve-unknown-fields: true}
                strategy: {type: object, x-kubernetes-preserve-unknown-fields: true}
                workloadRef:
                  type: object
                  properties: {apiVersion: {type: string}, kind: {type: string}, name: {type: string}}
            status:
              type: object
              properties:
                # A string, unlike that of every built-in kind.
                observedGeneration: {type: string}
                phase: {type: string}
                abort: {type: boolean}
                message: {type: string}
                restartedAt: {type: string, format: date-time}
                workloadObservedGeneration: {type: string}
                currentStepIndex: {type: integer}
                conditions: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
                pauseConditions: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
                replicas: {type: integer}
                updatedReplicas: {type: integer}
                availableReplicas: {type: integer}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: deploymentconfigs.apps.openshift.io}
spec:
  group: apps.openshift.io
  scope: Namespaced
  names: {kind: DeploymentConfig, plural: deploymentconfigs}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                replicas: {type: integer}
                paused: {type: boolean}
                # A plain map, with no matchLabels.
                selector: {type: object, additionalProperties: {type: string}}
                template: {type: object, x-kubernetes-preserve-unknown-fields: true}
                triggers:
                  type: array
                  items: {type: object, properties: {type: {type: string}}}
            status:
              type: object
              properties:
                observedGeneration: {type: integer}
                latestVersion: {type: integer}
                replicas: {type: integer}
                updatedReplicas: {type: integer}
                availableReplicas: {type: integer}
                conditions:
                  type: array
                  items: {type: object, additionalProperties: {type: string}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: secretproviderclasses.secrets-store.csi.x-k8s.io
spec:
  group: secrets-store.csi.x-k8s.io
  scope: Namespaced
  names: {kind: SecretProviderClass, plural: secretproviderclasses}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                provider: {type: string}
                parameters: {type: object, additionalProperties: {type: string}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: secretproviderclasspodstatuses.secrets-store.csi.x-k8s.io
spec:
  group: secrets-store.csi.x-k8s.io
  scope: Namespaced
  names: {kind: SecretProviderClassPodStatus, plural: secretproviderclasspodstatuses}
  versions:
    # No status subresource: the driver writes the whole object.
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status:
              type: object
              properties:
                podName: {type: string}
                secretProviderClassName: {type: string}
                mounted: {type: boolean}
                objects:
                  type: array
                  items: {type: object, properties: {id: {type: string}, version: {type: string}}}
