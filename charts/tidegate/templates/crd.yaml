# Generated from src/pullsubscription by: UPDATE_CRD=1 cargo test --test admission crd
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    events.cloud.google.com/crd-install: "true"
    events.cloud.google.com/release: "0.1.0"
  name: pullsubscriptions.internal.events.cloud.google.com
spec:
  conversion:
    strategy: None
  group: internal.events.cloud.google.com
  names:
    categories:
    - all
    - knative
    - pubsub
    kind: PullSubscription
    plural: pullsubscriptions
    singular: pullsubscription
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Delivers the messages of a Pub/Sub topic to an HTTP sink, as CloudEvents.
        properties:
          spec:
            description: Delivers the messages of a Pub/Sub topic to an HTTP sink, as CloudEvents.
            properties:
              ackDeadline:
                description: "How long Pub/Sub waits for a silent adapter before it delivers again: 10s to 10m. Default 30s."
                nullable: true
                type: string
              adapterType:
                description: "How a message becomes an event: pubsub_pull, pubsub, storage, scheduler, build or auditlogs. Immutable."
                nullable: true
                type: string
              ceOverrides:
                description: Changes made to each event.
                nullable: true
                properties:
                  extensions:
                    additionalProperties:
                      type: string
                    description: Extension attributes to set. Names are ASCII letters and digits.
                    nullable: true
                    type: object
                type: object
              deletionPolicy:
                description: >-
                  Delete, the default, or Retain, which keeps the subscription and its backlog
                  when this object goes.
                nullable: true
                type: string
              delivery:
                description: Timeouts, concurrency and retries.
                nullable: true
                properties:
                  concurrency:
                    description: "Messages in flight in one adapter: 1 to 100000. Default 1000."
                    format: int64
                    nullable: true
                    type: integer
                  deadLetterTopic:
                    description: The topic that takes a message after maxAttempts failures.
                    nullable: true
                    type: string
                  maxAttempts:
                    description: "Attempts before a message goes to deadLetterTopic: 5 to 100. Default 5."
                    format: int64
                    nullable: true
                    type: integer
                  maxBackoff:
                    description: "The longest such pause: up to 10m. Default 10m."
                    nullable: true
                    type: string
                  minBackoff:
                    description: "The first pause before a failed message is delivered again: up to 10m. Default 1s."
                    nullable: true
                    type: string
                  timeout:
                    description: "The bound on one request to the sink or transformer: up to 1h. Default 10m."
                    nullable: true
                    type: string
                type: object
              filter:
                description: A Pub/Sub filter of at most 256 bytes. Immutable.
                nullable: true
                type: string
              ordered:
                description: Delivers the messages of each ordering key in order. Immutable.
                nullable: true
                type: boolean
              project:
                description: >-
                  The project of the subscription, and of a topic given by ID. By default
                  Tidegate's own. Immutable.
                nullable: true
                type: string
              retainAckedMessages:
                description: Keeps acknowledged messages too, so that they can be replayed.
                nullable: true
                type: boolean
              retentionDuration:
                description: "How long Pub/Sub keeps a message: 10m to 744h. Default 168h."
                nullable: true
                type: string
              secret:
                description: A Google service account key for the adapter.
                nullable: true
                properties:
                  key:
                    description: The entry's key.
                    nullable: true
                    type: string
                  name:
                    description: The Secret's name.
                    nullable: true
                    type: string
                  optional:
                    description: Lets the adapter's pod start without the Secret.
                    nullable: true
                    type: boolean
                type: object
              serviceAccountName:
                description: The Kubernetes service account that the adapter runs as.
                nullable: true
                type: string
              sink:
                description: Where events go. Required.
                nullable: true
                properties:
                  ref:
                    description: A Service, or any object with status.address.url.
                    nullable: true
                    properties:
                      apiVersion:
                        description: Its group and version. Required.
                        nullable: true
                        type: string
                      kind:
                        description: Its kind. Required.
                        nullable: true
                        type: string
                      name:
                        description: Its name. Required.
                        nullable: true
                        type: string
                      namespace:
                        description: Its namespace. By default that of the PullSubscription.
                        nullable: true
                        type: string
                    type: object
                  uri:
                    description: An http or https URL or, beside ref, a reference relative to its address.
                    nullable: true
                    type: string
                type: object
              subscription:
                description: >-
                  The ID of an existing subscription to use. It is never changed or deleted.
                  Immutable.
                nullable: true
                type: string
              topic:
                description: A topic ID, or projects/PROJECT/topics/TOPIC. Required and immutable.
                nullable: true
                type: string
              transformer:
                description: Receives each event first; its reply goes to the sink instead.
                nullable: true
                properties:
                  ref:
                    description: A Service, or any object with status.address.url.
                    nullable: true
                    properties:
                      apiVersion:
                        description: Its group and version. Required.
                        nullable: true
                        type: string
                      kind:
                        description: Its kind. Required.
                        nullable: true
                        type: string
                      name:
                        description: Its name. Required.
                        nullable: true
                        type: string
                      namespace:
                        description: Its namespace. By default that of the PullSubscription.
                        nullable: true
                        type: string
                    type: object
                  uri:
                    description: An http or https URL or, beside ref, a reference relative to its address.
                    nullable: true
                    type: string
                type: object
            type: object
          status:
            description: What the controller last saw.
            nullable: true
            properties:
              conditions:
                description: Ready, and the conditions that it sums up.
                items:
                  description: One aspect of the object's state.
                  properties:
                    lastTransitionTime:
                      description: When it last changed, in RFC 3339.
                      nullable: true
                      type: string
                    message:
                      description: The cause and its cure.
                      nullable: true
                      type: string
                    reason:
                      description: The cause, in one word.
                      nullable: true
                      type: string
                    severity:
                      description: Info on a condition that Ready does not need.
                      nullable: true
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: Which aspect.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              keptSettings:
                description: >-
                  Settings that were made by hand. Each stays until its field in the spec is
                  edited.
                items:
                  type: string
                type: array
              observedGeneration:
                description: The generation that the rest describes.
                format: int64
                nullable: true
                type: integer
              projectId:
                description: The project of the subscription.
                nullable: true
                type: string
              sinkUri:
                description: The sink's URL.
                nullable: true
                type: string
              subscriptionId:
                description: The ID of the subscription.
                nullable: true
                type: string
              subscriptionSettings:
                additionalProperties:
                  type: string
                description: What the spec asked of the subscription when it was last reconciled, by setting.
                type: object
              transformerUri:
                description: The transformer's URL.
                nullable: true
                type: string
              workloadIdentity:
                description: The Workload Identity grant that the adapter relies on.
                nullable: true
                properties:
                  googleServiceAccount:
                    description: The Google service account whose policy holds the grant.
                    type: string
                  granted:
                    description: Whether Tidegate made the grant, and so revokes it with its last user.
                    type: boolean
                  member:
                    description: The Kubernetes ServiceAccount, as an IAM member.
                    type: string
                required:
                - googleServiceAccount
                - granted
                - member
                type: object
            type: object
        required:
        - spec
        title: PullSubscription
        type: object
    served: true
    storage: true
    subresources:
      status: {}
