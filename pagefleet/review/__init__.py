"""`pagefleet review`: a web app on loopback, in which a person checks and corrects an archive's flagged pages."""
