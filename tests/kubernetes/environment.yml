# A control plane, a kubelet and kubectl. `./dev kubernetes` installs these.
channels:
  - conda-forge
dependencies:
  - etcd
  - kubernetes-client=1.34
  - kubernetes-server=1.34
