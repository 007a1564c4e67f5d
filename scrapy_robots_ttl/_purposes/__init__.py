"""What a site says that its content may be used for, on its pages and in usage files."""
