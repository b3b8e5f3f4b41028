name: floodwall
version: 093fed4db0c4
module: ''
labels:
  detector: forest
  simulated: 'true'
options: {}
metadata:
  data_hash: e49343aba7a4a5fc461e3637534eea5faaff39c794f474f41749518af678f21c
  commit: none
  recall: 0.9891304347826086
  fpr: 0.002386634844868735
  adv5_recall: 0.406
  adv9_recall: 0.356
  adaptive_recall: 0.61
context:
  framework_name: ''
  framework_versions: {}
  bentoml_version: 1.4.40
  python_version: 3.11.7
signatures: {}
api_version: v1
creation_time: '2027-01-02T12:22:32.676047+00:00'
