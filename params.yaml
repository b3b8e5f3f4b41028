# Every setting, at its default. One that is left out keeps its default, and an unknown key is an error.
# DVC reruns only the stages that a change touches.

seed: 0

data:
  # A flow file, export or capture, or a folder of them in which each subfolder is one named source.
  # build/simulated is the demo.
  source: build/simulated
  # Labels that Floodwall does not know, each mapped to benign, other (set aside) or a name for its attack
  # family, as in {"0": benign, "1": ddos, Scan: other}.
  labels: {}
  # Columns beyond the core to offer to selection. Most differ between meters, and some leak the label.
  extra_columns: []
  max_broken_share: 0.02 # of any one file; more fails the run
  max_family_rows: 60000 # distinct records kept of each source's benign rows and of each of its attack families
  # A hash of its content picks a record's split. Changing these moves records, and makes the comparison
  # with the champion unfair once.
  validation_share: 0.2
  test_share: 0.2
  # Sources, folders or file patterns to use as the whole test split, as in [tuesday, "*-testing.parquet"].
  hold_out: []

simulate: # the demo's minute of traffic
  conversations: 24000
  attacks: 7000

select: # on the training split, from the core and data.extra_columns
  method: anova # the top k by ANOVA F; or forest, for entropy-forest importance above the mean; or list
  k: 24 # the paper keeps 20; validation prefers all of the core
  columns: [] # for the method list

generate:
  kind: wgan # the WGAN-GP of Chehayeb et al., gan for the plain one of Sukumar et al., or a Gaussian copula
  rows: 20000 # drawn for each of the three splits
  # Work on ranks, and enforce the schema's identities. false is the papers' plain recipe, whose rows
  # break the rules in expectations/generated.json.
  repair: true
  half_synthetic: false # also generate benign rows, and train on equal parts real and generated, attack and benign
  # Above 0, an adversary pushes the rows' other columns to hide these. The neural detectors take the same setting.
  debias: {strength: 0, attributes: [fwd_packets, bwd_packets, fwd_bytes, bwd_bytes]}
  steps: 3000 # of the critic, whatever the data's size. The paper runs 100 epochs
  batch: 256
  learning_rate: 0.0002
  critic_steps: 4 # for each step of the generator
  gradient_penalty: 10

hybrid: # amounts are rows added for each real attack row
  max_base_rows: 40000 # amounts stop growing at this many real attack rows
  swapped: 4 # rows with randomly chosen features replaced by benign values
  swap_sizes: [2, 4, 6, 9, 12]
  generated_share: 0.5 # of the swapped rows start from generated rows; the rest from real ones
  one_donor_share: 0.25 # of the swapped rows take all their values from one benign record
  changed: 1 # rows padded, delayed and lengthened at random
  mining_rounds: 4
  mined: 0.3 # evasions of a quick model fitted so far, each round; half as many of its hardest swaps come too
  mining_queries: 60
  attack_weight: 3 # real attack rows together, against the benign ones together; the added rows drown them otherwise
  added_weight: 0.5 # of each added row, where a benign row weighs about 1
  applications: 600 # simulated ordinary ones of every make, whose records are added as benign if the attacks are real
  application_weight: 2 # of each of those records

# One training stage each. The settings are those of `Settings` in the detector's file.
detectors:
  forest: {trees: 100, rows_a_tree: 25000}
  ensemble: {members: 3, epochs: 8, max_steps: 4000, learning_rate: 0.003}
  transformer: {epochs: 3, max_steps: 2000, learning_rate: 0.003, mining_rounds: 4}
  boosted: {trees: 300, leaves: 100, learning_rate: 0.06}
  # Also: logistic: {}, tree: {}, svm: {}, knn: {k: 5}, mixture: {pca: 3, scale: minmax, by_family: true}

baseline: {trees: 100} # a forest trained on real rows alone, for comparison; it never ships

context: # the second record model, for records with context; see docs/context.md
  scenarios: 4 # of each kind to train on, and half as many for each other split; 0 trains no such model
  generator_steps: 600
  target_fpr: 0.002
  trees: 150
  # As in the section above, whose defaults fill in the rest.
  hybrid: {swapped: 1, swap_sizes: [2, 4, 6, 8], mining_rounds: 1, max_base_rows: 20000}

victim: # the incident model, which ships only if it beats the hand-written rule; see docs/incidents.md
  scenarios: 2 # of each kind to train on, besides any captures or exports in data.source; 0 trains no model
  seconds: 120 # that each scenario lasts, in training and in the gates
  attacker_rounds: 3 # of the search for floods that open no incident

threshold:
  target_fpr: 0.001 # on the validation split's benign rows, of which this needs 1,000
  own_network: own # the source whose benign rows set the threshold,
  min_own_rows: 1000 # if validation has this many of them; otherwise all sources are pooled

evaluate:
  adaptive_queries: 200 # the attacker's budget for each record
  adaptive_rows: 2000 # attack records tried in each split

gate: # on the test split; a model that fails any is not promoted
  recall: 0.99
  fpr: 0.003
  adv5_recall: 0.99
  adv9_recall: 0.95
  adaptive_recall: 0.90
  # For each source and family that has enough rows, so that a large one cannot hide a small one.
  source_recall: 0.97
  source_fpr: 0.01
  family_recall: 0.90
  raw_recall: 0.85 # for each family, with each record counted as often as it is in the files
  min_attack_rows: 200
  min_benign_rows: 500
  second_recall: 0.3 # against the attacker that no training meets
  unseen_fpr: 0.15 # on simulated ordinary applications that were not trained on, if the attacks are real
  # For records with context. It takes those from recall to second_recall but raw_recall, with these other defaults.
  context: {recall: 0.98, fpr: 0.01, adv5_recall: 0.97, family_recall: 0.70, second_recall: 0.55}
  # For incidents, on scenarios and on the last quarter of your own traffic.
  floods_in_time: 0.9 # share of floods that open an incident on their victim in time
  low_rate_floods: 0.6 # the same under 2,000 packets a second, within 10 s
  unseen_floods: 0.75 # caught, of the kinds that the model never trains on
  weakest_vector: 0.3 # caught, of the kind of flood that is caught least
  false_incidents: 0 # targets of ordinary traffic that get one
  scenarios: 2 # of each kind; two cover all four views

controls: # for the report only
  gan_seeds: 3 # hardenings with and without generated rows
  quick: true # with a small boosted model and no mining; false repeats the winner's whole training each time
  folds: 0 # of stratified cross-validation, each of which repeats the whole recipe; 0 for none

promote:
  automatic: true # false keeps a winner that passes as a candidate, for `floodwall compare` and `floodwall promote`
  # How much worse than the champion a winner may be, on the same validation rows, and still replace it.
  tolerance: {recall: 0.003, fpr: 0.001, adv5_recall: 0.005, adv9_recall: 0.01, adaptive_recall: 0.02}
  incident_tolerance: 0.05 # for each share of floods caught; a further false incident is never tolerated

detect: # each list holds addresses, prefixes, or paths of files with one of those a line
  own_networks: [] # the destinations to watch. If empty, all are watched and no action is taken
  never_drop: [] # sources that neither count towards an incident nor are dropped
  known_bad: [] # sources that are always dropped, and whose floods are believed at lower rates
  # By address or prefix, as in {203.0.113.0/24: {capacity_mbps: 1000, max_mbps: 400, max_packets: 50000,
  # exempt: [udp/4500]}}. The capacity is that of the whole network's link, and each maximum is for one host.
  networks: {}
  hold_seconds: 15 # of quiet before an incident ends
  min_ban_seconds: 600 # twice as long for each earlier ban of the same victim within a day
  hook: [] # a program and its first arguments, as in [./ban.sh], for a victim that is one address
  prefix_hook: [] # the same, for a victim that is a prefix
  hook_seconds: 10 # after which a hook, gobgp or nft is stopped

actions: # of `floodwall watch`, on live traffic to detect.own_networks; see docs/mitigation.md
  dry_run: false # true only records what these and the hooks would do
  max_rules: 500 # in force at once, for each kind of action
  flowspec: false # announce each rule through GoBGP
  blackhole_mbps: null # announce a blackhole route for a host whose flood is this strong; null for never
  nftables: false # add each rule to this machine's table `inet floodwall`
  gobgp: [gobgp] # with any options, as in [gobgp, -p, 50052]
  nft: [nft]
  communities: ["65535:666", no-export] # of a blackhole route, like its next hop
  next_hop_ipv4: 192.0.2.1
  next_hop_ipv6: "100::1"

watch:
  notify_on: [start, update, end, alarm, recovered] # to operations.webhook; also notice
  silence_seconds: 20 # of the feed, or of one exporter, before that is an alarm
  keep_days: 400 # for incidents. The latest 2,000 that you confirmed or dismissed are kept in any case
  max_mb: 2000 # of the history, beyond which the oldest go sooner

exports: # of NetFlow, IPFIX and sFlow
  # The routers to believe, as addresses, prefixes or files of them; all if empty. Name only those at the edge, if
  # several sample the same traffic.
  exporters: []
  # One packet in how many, by the exporter's address or prefix, as in {192.0.2.1: 1000}. It outranks what they say.
  sampling_rates: {}

network: # the deployment study's chain of M/M/1/K routers, with the detector at the last
  routers:
    - {mbps: 1000, queue: 200, delay_ms: 5, error_rate: 0.0001}
    - {mbps: 1000, queue: 200, delay_ms: 2, error_rate: 0.0001}
    - {mbps: 20, queue: 100, delay_ms: 1, error_rate: 0.0001}
  detector_ms: 0.1 # added to each packet; the report has the champion's latency for one record
  packet_bytes: 1000
  legitimate_pps: 1000
  attack_pps: 8000
  seconds: 30

serve: # the limits hold for each worker
  workers: 2
  max_body_mb: 1024 # both as sent and unpacked
  max_rows: 2000000
  max_memory_mb: 2048 # for all requests together: their bodies, what those unpack to, and their answers
  max_requests: 256 # being scored or waiting for it
  max_large_requests: 2 # scored at once, of those that unpack to over 4 MB; the others wait
  log_mb: 200 # on disk for the sample of scored traffic, all workers together; 0 keeps none

drift:
  window_rows: 10000 # the latest of the served traffic, or a sample of a file
  min_rows: 500 # distinct records, below which the status is too_few_rows
  min_shift: 0.1 # KS distance at which a feature of the traffic called benign has moved, if that is also significant
  max_novel_share: 0.15 # of the records called attacks may be unlike any in the reference
  max_broken_share: 0.05 # of rows may be invalid or contradict themselves

operations: # for `floodwall schedule`
  train_cron: "0 3 * * *" # in UTC
  monitor_cron: "30 * * * *"
  prefect_port: 4200 # of the local server, on loopback; unused if PREFECT_API_URL names a server
  # URLs to send events to, with spaces between: http(s) for JSON, or Apprise's, as in slack:// or pagerduty://.
  # FLOODWALL_WEBHOOK overrides it, and keeps its secrets out of Git.
  webhook: null
  notify_on: [drift, gate_failed, run_failed, promoted, candidate]

dask:
  # A running scheduler, as in tcp://10.0.0.5:8786. Its workers then read for ingest, `score`, `meter`, `detect` and
  # `learn`; see docs/scale.md. null keeps all work on this machine.
  scheduler: null
