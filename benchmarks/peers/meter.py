"""meter.py CAPTURE METERS: NFStream with statistics on and dissection off. It counts its flows, and writes none."""

import sys

from nfstream import NFStreamer

if __name__ == "__main__":
    flows = NFStreamer(sys.argv[1], statistical_analysis=True, n_dissections=0, n_meters=int(sys.argv[2]))
    print(sum(flow.bidirectional_packets for flow in flows))
