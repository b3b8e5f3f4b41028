name: floodwall
version: 09854e7f9594
module: ''
labels:
  detector: boosted
  simulated: 'true'
options: {}
metadata:
  data_hash: e49343aba7a4a5fc461e3637534eea5faaff39c794f474f41749518af678f21c
  commit: none
  recall: 0.9963768115942029
  fpr: 0.0059665871121718375
  adv5_recall: 0.9601449275362319
  adv9_recall: 0.966
  adaptive_recall: 0.995
context:
  framework_name: ''
  framework_versions: {}
  bentoml_version: 1.4.40
  python_version: 3.11.7
signatures: {}
api_version: v1
creation_time: '2027-01-04T11:49:45.075591+00:00'
