"""From labelled files to models that have been hardened and measured."""
