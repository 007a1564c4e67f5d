"""What was lost, and which sites have shut the spider out."""
