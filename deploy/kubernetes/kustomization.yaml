# Edit the image and config.yaml, create the secret (docs/daemon/deployment.md), then:
#   kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [fleet.yaml]
images:
  - {name: streamred, newName: registry.example.com/streamred, newTag: 0.1.0}
# The map's name carries a hash of the file, so a change to it restarts the pods one by one.
configMapGenerator:
  - {name: streamred, files: [config.yaml]}
