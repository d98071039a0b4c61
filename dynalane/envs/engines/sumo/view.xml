<viewsettings>
    <scheme name="dynalane">
        <background backgroundColor="240,242,236"/>
        <edges laneShowBorders="1" showLinkDecals="1" showLinkRules="1" hideConnectors="1">
            <colorScheme name="uniform">
                <entry color="70,72,78" name="road"/>
            </colorScheme>
        </edges>
        <vehicles vehicleQuality="2" vehicle_minSize="1" vehicle_exaggeration="1.15"/>
        <junctions drawShape="1">
            <colorScheme name="uniform">
                <entry color="70,72,78"/>
            </colorScheme>
        </junctions>
        <pois poiType_show="1" poiType_size="70" poiType_color="20,20,20" poiType_constantSize="1"/>
    </scheme>
    <delay value="100"/>
</viewsettings>
