"""What any program needs: errors, files, progress, threads and processes."""
