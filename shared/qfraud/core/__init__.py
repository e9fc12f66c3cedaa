"""What every layer needs: errors, options, arrays, seeds, atomic files, compiling, threads."""
