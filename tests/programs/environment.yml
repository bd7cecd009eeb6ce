# The programs that berth's users run. `./dev programs` installs these and runs the tests that are marked `programs`.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch-cpu=2.13
  - pytorch-lightning=2.6
  - accelerate=1.13
  - submitit=1.5
  - dask-jobqueue=0.9
  - hydra-core=1.3
  - uv
  - git
  - poetry
  - scikit-build-core
  - tensorboardx
  - optuna=4.8
  - matplotlib-base
  - ipykernel
  - pandas
