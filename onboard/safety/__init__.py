"""What stands between the policy and the flight controller: the geofence, separation, failsafes and orders."""
