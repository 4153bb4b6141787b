# The presets of `config.operators`, in the format of `customWorkloads`. The controller has this file
# compiled in, and the chart derives the rights and the guard from it.

cloudnativepg:
  - group: postgresql.cnpg.io
    kind: Cluster
    plural: clusters
    podLabels: {cnpg.io/cluster: "{name}", cnpg.io/podRole: instance}
    restartAnnotation: {target: object, key: kubectl.kubernetes.io/restartedAt}

eck:
  - group: elasticsearch.k8s.elastic.co
    kind: Elasticsearch
    plural: elasticsearches
    podLabels: {elasticsearch.k8s.elastic.co/cluster-name: "{name}", common.k8s.elastic.co/type: elasticsearch}
    restartAnnotation: {target: object, key: eck.k8s.elastic.co/restart-trigger}
    propagationAnnotation: eck.k8s.alpha.elastic.co/propagate-annotations

knative:
  - group: serving.knative.dev
    kind: Service
    plural: services
    podTemplate: /spec/template
    readyCondition: Ready
    ownerKinds: [Revision.serving.knative.dev]

kruise:
  - group: apps.kruise.io
    kind: CloneSet
    plural: clonesets
    podTemplate: /spec/template
    readyReplicas: /status/updatedReadyReplicas
    expectedReplicas: /status/expectedUpdatedReplicas
    updatesInPlace: true

leaderworkerset:
  - group: leaderworkerset.x-k8s.io
    kind: LeaderWorkerSet
    plural: leaderworkersets
    podLabels: {leaderworkerset.sigs.k8s.io/name: "{name}"}
    restartAnnotation:
      target: /spec/leaderWorkerTemplate/workerTemplate/metadata/annotations
      key: reroll/restarted-at
    # A group's leader pod owns the StatefulSet of its workers.
    ownerKinds: [Pod]

# The operator never changes a key of kubectl.kubernetes.io that its StatefulSet has, so that would work only once.
prometheus:
  - group: monitoring.coreos.com
    kind: Prometheus
    plural: prometheuses
    podLabels: {app.kubernetes.io/name: prometheus, app.kubernetes.io/instance: "{name}", app.kubernetes.io/managed-by: prometheus-operator}
    restartAnnotation: {target: /spec/podMetadata/annotations, key: reroll/restarted-at}
  - group: monitoring.coreos.com
    kind: PrometheusAgent
    plural: prometheusagents
    podLabels: {app.kubernetes.io/name: prometheus-agent, app.kubernetes.io/instance: "{name}", app.kubernetes.io/managed-by: prometheus-operator}
    restartAnnotation: {target: /spec/podMetadata/annotations, key: reroll/restarted-at}
  - group: monitoring.coreos.com
    kind: Alertmanager
    plural: alertmanagers
    podLabels: {app.kubernetes.io/name: alertmanager, app.kubernetes.io/instance: "{name}", app.kubernetes.io/managed-by: prometheus-operator}
    restartAnnotation: {target: /spec/podMetadata/annotations, key: reroll/restarted-at}
  - group: monitoring.coreos.com
    kind: ThanosRuler
    plural: thanosrulers
    podLabels: {app.kubernetes.io/name: thanos-ruler, app.kubernetes.io/instance: "{name}", app.kubernetes.io/managed-by: prometheus-operator}
    restartAnnotation: {target: /spec/podMetadata/annotations, key: reroll/restarted-at}

rabbitmq:
  - group: rabbitmq.com
    kind: RabbitmqCluster
    plural: rabbitmqclusters
    podLabels: {app.kubernetes.io/name: "{name}", app.kubernetes.io/component: rabbitmq, app.kubernetes.io/part-of: rabbitmq}
    restartAnnotation:
      target: /spec/override/statefulSet/spec/template/metadata/annotations
      key: reroll/restarted-at

strimzi:
  - group: kafka.strimzi.io
    kind: Kafka
    plural: kafkas
    podLabels: {strimzi.io/kind: Kafka, strimzi.io/cluster: "{name}", strimzi.io/component-type: kafka}
    restartAnnotation: {target: pods, key: strimzi.io/manual-rolling-update, value: "true"}
    # A node pool names its Kafka in a label, and has no owner.
    ownerKinds: [StrimziPodSet.core.strimzi.io, KafkaNodePool.kafka.strimzi.io]
  - group: kafka.strimzi.io
    kind: KafkaConnect
    plural: kafkaconnects
    podLabels: {strimzi.io/kind: KafkaConnect, strimzi.io/cluster: "{name}", strimzi.io/component-type: kafka-connect}
    restartAnnotation: {target: pods, key: strimzi.io/manual-rolling-update, value: "true"}
    ownerKinds: [StrimziPodSet.core.strimzi.io]
  - group: kafka.strimzi.io
    kind: KafkaMirrorMaker2
    plural: kafkamirrormaker2s
    podLabels: {strimzi.io/kind: KafkaMirrorMaker2, strimzi.io/cluster: "{name}", strimzi.io/component-type: kafka-mirror-maker-2}
    restartAnnotation: {target: pods, key: strimzi.io/manual-rolling-update, value: "true"}
    ownerKinds: [StrimziPodSet.core.strimzi.io]
